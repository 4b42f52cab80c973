add_module(device armdyno_util)
