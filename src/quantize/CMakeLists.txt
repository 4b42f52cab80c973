add_module(quantize armdyno_model)
