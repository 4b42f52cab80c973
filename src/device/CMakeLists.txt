add_module(device armdyno_cache)
