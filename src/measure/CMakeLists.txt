add_module(measure armdyno_quality)
