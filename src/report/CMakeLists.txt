add_module(report armdyno_measure)
