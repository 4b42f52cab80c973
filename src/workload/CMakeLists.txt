add_module(workload armdyno_model)
