#pragma once

#include "protocol/failure.hpp"

namespace armdyno::runner {

// Starts the thread that reads standard input. It ends the process, whatever the main thread is doing, when
// the input ends, when no request has come for an hour, or when free memory falls below the floor.
void open_channel();

void set_memory_floor(uint64_t bytes);

// Waits for the next request line.
std::string receive();
void send(const Json& reply);
void send_failure(const Failure& failure);

} // namespace armdyno::runner
