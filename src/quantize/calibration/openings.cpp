#include "quantize/calibration/openings.hpp"

#include "util/json.hpp"

namespace armdyno {
namespace assets {
extern const std::string_view k_calibration_openings;
extern const std::string_view k_calibration_requests;
extern const std::string_view k_calibration_languages;
extern const std::string_view k_calibration_prose;
} // namespace assets

namespace {

template <const std::string_view& json_list> std::span<const std::string_view> items_of() {
  static const auto items = Json::parse(json_list).get<std::vector<std::string>>();
  static const std::vector<std::string_view> views(items.begin(), items.end());
  return views;
}

} // namespace

std::span<const std::string_view> calibration_openings() {
  return items_of<assets::k_calibration_openings>();
}

std::span<const std::string_view> calibration_requests() {
  return items_of<assets::k_calibration_requests>();
}

std::string_view calibration_languages() {
  return assets::k_calibration_languages;
}

std::string_view calibration_prose() {
  return assets::k_calibration_prose;
}

} // namespace armdyno
