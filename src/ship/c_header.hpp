#pragma once

#include "ship/profile.hpp"

namespace armdyno {

// The text of armdyno_settings.h, with a field for each knob that C can take.
std::string c_header(const Run& run, const ModelFile& model, const Profiles& profiles);

} // namespace armdyno
