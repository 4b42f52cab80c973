add_module(ship armdyno_measure)
