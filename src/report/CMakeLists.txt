add_module(report armdyno_results)
embed_file(report k_report_style page/style.css)
embed_file(report k_report_script page/script.js)
