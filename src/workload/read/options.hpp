#pragma once

#include "workload/read/fields.hpp"

namespace armdyno {

// Moves a record's tools, response format, length limit and sampling settings into `body`, under the names that
// llama-server knows. What cannot be read is an InputError.
void take_options(Fields& record, OrderedJson& body);

} // namespace armdyno
