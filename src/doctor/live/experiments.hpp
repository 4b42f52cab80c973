#pragma once

#include "device/device.hpp"
#include "doctor/checks/gap.hpp"

// Measurements of our own on the device. Each takes its lease, so whatever it changes is put back.
namespace armdyno::doctor {

// Measures with the clocks free and pinned, and returns the frequency check in that light. It times our build on
// `gguf` and watches the clocks under process `pid`, whichever are given.
Check pin_clocks(const Device& device, const std::optional<fs::path>& gguf, std::optional<int> pid, Check frequency);

// Times our best build. If `checks` found a baseline build, also times ours, and puts that cost in the finding.
Gap measure_gap(const Device& device, const fs::path& gguf, double observed_tok_s, Checks& checks);

} // namespace armdyno::doctor
