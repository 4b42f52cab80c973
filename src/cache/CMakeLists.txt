add_module(cache armdyno_util)
