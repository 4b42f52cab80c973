#pragma once

#include "protocol/names.hpp"

#include <stdexcept>

namespace armdyno {

enum class FailureKind {
  refused, // by llama.cpp, or for a reason of no other kind
  no_memory,
  no_storage,
  crashed,
  hung,
  not_finite,
  not_used, // the build's own kernels took no part
  unmeasurable
};
constexpr std::array<std::string_view, 8> names_of(FailureKind) {
  return {"refused", "no_memory", "no_storage", "crashed", "hung", "not_finite", "not_used", "unmeasurable"};
}

// Why one candidate cannot be measured, though the device is fine. Only the kind may steer a decision.
struct Failure {
  FailureKind kind = FailureKind::refused;
  std::string detail;

  // As in "crashed: illegal instruction".
  std::string text() const;
  // Whether it follows from the file and the build alone, and so cannot pass.
  bool is_lasting() const { return kind == FailureKind::not_finite || kind == FailureKind::not_used; }
};
ARMDYNO_DECLARE_JSON(Failure);

struct TrialFailure : std::runtime_error {
  explicit TrialFailure(Failure why) : std::runtime_error(why.text()), failure(std::move(why)) {}
  TrialFailure(FailureKind kind, std::string detail) : TrialFailure(Failure{kind, std::move(detail)}) {}

  Failure failure;
};

Failure not_finite_failure();

} // namespace armdyno
