add_module(doctor armdyno_measure)
