#include "protocol/failure.hpp"

#include "util/json.hpp"

namespace armdyno {

ARMDYNO_DEFINE_JSON(Failure, kind, detail)

std::string Failure::text() const {
  switch (kind) {
  case FailureKind::no_memory:
  case FailureKind::no_storage:
    return "does not fit: " + detail;
  case FailureKind::crashed:
    return "crashed: " + detail;
  case FailureKind::hung:
    return "hung: " + detail;
  case FailureKind::not_used:
    return "not used: " + detail;
  default:
    return detail;
  }
}

Failure not_finite_failure() {
  return {FailureKind::not_finite, "its predictions are not finite, as when activations overflow a type's range"};
}

} // namespace armdyno
