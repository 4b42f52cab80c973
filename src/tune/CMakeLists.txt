add_module(tune armdyno_measure)
