#include "cli/output.hpp"

#include "cli/command.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <cstdio>

namespace armdyno::cli {
namespace {

bool as_json = false;
bool printed_json = false;

void put(std::string_view text) {
  if ((std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) && errno != EPIPE) {
    throw_errno("write to standard output");
  }
}

} // namespace

void want_json() {
  as_json = true;
}

bool json_wanted() {
  return as_json;
}

void print_json(const Json& document) {
  printed_json = true;
  put(json_document(document));
}

void print_text(std::string_view text) {
  put(printable(text));
}

int report_failure(const Error& error) {
  note(fmt::format("armdyno: {}\n{}", error.what(), error.remedy()));
  const auto code = static_cast<int>(error.code());
  if (as_json && !printed_json) {
    const Json failure{{"error", {{"cause", error.what()}, {"remedy", error.remedy()}, {"exit_code", code}}}};
    std::fputs(json_document(failure).c_str(), stdout);
  }
  return code;
}

} // namespace armdyno::cli
