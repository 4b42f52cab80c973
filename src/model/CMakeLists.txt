add_module(model armdyno_util llama)
