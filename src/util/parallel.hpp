#pragma once

#include <cstddef>
#include <functional>

namespace armdyno {

// How many threads compute on this machine uses: ARMDYNO_THREADS, else one for each CPU.
int host_threads();

// Of those, how many have a core to themselves, by what other programs have lately used. At least one. For threads that
// wait for each other by spinning, as ggml's do: one too many makes them tens of times slower.
int unshared_threads();

// Calls body(0) to body(count - 1) on up to `threads` threads, in no fixed order. Checks for interrupts
// between calls. After an exception no new call starts, and the first one is thrown again here.
void parallel_for(size_t count, const std::function<void(size_t)>& body, int threads = host_threads());

} // namespace armdyno
