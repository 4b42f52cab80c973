#pragma once

#include "device/device.hpp"
#include "measure/rig.hpp"
#include "measure/script.hpp"
#include "results/workload.hpp"
#include "workload/summary.hpp"

namespace armdyno {

// What is known before the requests are answered. Throws InputError if the longest does not fit in the context.
Workload outline_workload(const RequestSummary& summary, int ctx);
// With the median answer and the median reuse filled in.
Workload complete_workload(const Script& script);

// From the server's `timings` for one request and the time that its client waited. A shorter or longer answer is
// scaled to the original's length, so that candidates are compared on equal work.
Sample request_sample(const Json& timings, double waited_ms, int answer_tokens);

// Starts stock llama-server, so that it has seen no request, and sends it these in order, each with its own sampling
// settings. `model` is a path on the device. Sets the reading's requests and memory. Throws TrialFailure.
void replay_requests(const Device& device, const std::string& model, const Candidate& candidate,
                     std::span<const ScriptLine> lines, Reading& reading);

} // namespace armdyno
