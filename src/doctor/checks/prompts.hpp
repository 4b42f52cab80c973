#pragma once

#include "doctor/checks/check.hpp"
#include "workload/reuse.hpp"

namespace armdyno::doctor {

// Whether an app's requests let the runtime keep what it computed for the one before.
Check judge_prompt_reuse(const PromptReuse& reuse);

} // namespace armdyno::doctor
