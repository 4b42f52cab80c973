#include "protocol/log_probs.hpp"
#include "protocol/settings.hpp"
#include "util/json.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace armdyno {
namespace {

TEST(Knobs, EveryValueIsSavedPassedToTheServerAndTellsSettingsApart) {
  for (const Knob& knob : knobs()) {
    for (const Settings& value : knob.values) {
      EXPECT_EQ(Json(value).get<Settings>(), value) << knob.name;
      EXPECT_EQ(only(value, knob.invalidates), value) << knob.name;
      EXPECT_EQ(llama_args(value) == llama_args({}), value == Settings()) << knob.name;
    }
  }
}

TEST(Knobs, AnUnknownNameIsRefused) {
  EXPECT_THROW(Json({{"kv_type", "f16; abort()"}}).get<Settings>(), std::runtime_error);
}

TEST(Logits, NothingThatIsNotFiniteBecomesAToken) {
  for (size_t place = 0; place < 19; ++place) {
    for (const float broken : {NAN, -NAN, INFINITY}) {
      std::vector<float> logits(19, -1);
      logits[place] = broken;
      EXPECT_THROW(likeliest_token(logits), NotFinite);
    }
  }
  EXPECT_EQ(likeliest_token(std::vector{-INFINITY, -3.F, -2.F, -2.F}), 2);
}

} // namespace
} // namespace armdyno
