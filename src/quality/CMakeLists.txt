add_module(quality armdyno_workload armdyno_results)
foreach(text brief_prompts chat_prompts code fresh languages long prose)
  embed_file(quality k_held_out_${text} text/${text}.txt)
endforeach()
embed_source_key(quality k_quality_sources ../quality ../workload/render.cpp ../protocol/log_probs.cpp
                 ../results/quality.cpp)
