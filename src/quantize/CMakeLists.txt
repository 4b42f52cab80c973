add_module(quantize armdyno_quality armdyno_linalg)
target_compile_options(armdyno_quantize PRIVATE ${vector_flags})
embed_file(quantize k_calibration_openings calibration/text/openings.json)
embed_file(quantize k_calibration_requests calibration/text/requests.json)
embed_file(quantize k_calibration_languages calibration/text/languages.txt)

set(replay_sources replay ../linalg)
set(rounding_sources ${replay_sources} calibration rounding calibrated.cpp)
embed_source_key(quantize k_stock_sources stock.cpp)
embed_source_key(quantize k_calibration_text_sources calibration/text calibration/text.cpp calibration/requests.cpp
                 replay/window.cpp ../quality/sampling.cpp ../workload/render.cpp)
embed_source_key(quantize k_sensitivity_sources ${replay_sources} calibration/sensitivity.cpp rounding/feedback.cpp)
embed_source_key(quantize k_rounding_sources ${rounding_sources})
embed_source_key(quantize k_plan_sources ${rounding_sources} plan ../quality/quality.cpp ../results/budget.cpp)
