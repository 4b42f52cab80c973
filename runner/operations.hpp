#pragma once

#include "session.hpp"

namespace armdyno::runner {

Ceilings answer(const MeasureCeilings& question);
TimeKernel::Reply answer(const TimeKernel& question);
TimeTurn::Reply answer(const TimeTurn& question, Session& session);
ProfileDecode::Reply answer(const ProfileDecode& question, Session& session);

} // namespace armdyno::runner
