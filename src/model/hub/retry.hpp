#pragma once

#include <cstdint>
#include <functional>

namespace armdyno {

// Repeats `attempt` after a TransientError, waiting as long as the server asked or else ever longer, and gives
// up after a few failures in a row. A failure after `progress` has reached a new high does not count.
void with_retries(const std::function<void()>& attempt, const std::function<uint64_t()>& progress = {});

} // namespace armdyno
