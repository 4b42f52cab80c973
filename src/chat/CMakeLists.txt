add_module(chat armdyno_measure)
