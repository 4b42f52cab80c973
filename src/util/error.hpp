#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace armdyno {

enum class ExitCode { done = 0, finding = 1, bad_input = 2, system_failure = 3, interrupted = 130 };

// what() names the value and the cause; remedy() says what to do next. Only main() prints them.
class Error : public std::runtime_error {
public:
  Error(ExitCode code, const std::string& cause, std::string remedy)
      : std::runtime_error(cause), m_code(code), m_remedy(std::move(remedy)) {}

  ExitCode code() const { return m_code; }
  const std::string& remedy() const { return m_remedy; }

private:
  ExitCode m_code;
  std::string m_remedy;
};

// The user's arguments or files cannot be used.
struct InputError : Error {
  InputError(const std::string& cause, std::string remedy) : Error(ExitCode::bad_input, cause, std::move(remedy)) {}
};

// A device, the network or the disk failed.
struct SystemError : Error {
  SystemError(const std::string& cause, std::string remedy)
      : Error(ExitCode::system_failure, cause, std::move(remedy)) {}
};

// Not an Error, so that code which records failures and carries on does not swallow it.
struct Interrupted : std::exception {};

// Throws for the current errno: "cannot <action>: <reason>". A wrong path is an InputError.
[[noreturn]] void throw_errno(std::string_view action);

} // namespace armdyno
