#include "util/error.hpp"

#include <cerrno>
#include <system_error>

namespace armdyno {

void throw_errno(std::string_view action) {
  const int number = errno;
  const auto cause = fmt::format("cannot {}: {}", action, std::generic_category().message(number));
  switch (number) {
  case ENOENT:
  case ENOTDIR:
  case EISDIR:
  case ELOOP:
  case ENAMETOOLONG:
    throw InputError(cause, "Check the path.");
  case ENOSPC:
  case EDQUOT:
  case EFBIG:
    throw SystemError(cause, "Free some disk space (`armdyno clean` frees what armdyno stored) and run it again.");
  case EACCES:
  case EPERM:
  case EROFS:
    throw SystemError(cause, "Check the permissions, or choose another place.");
  default:
    throw SystemError(cause, "Run the command again once that is put right.");
  }
}

} // namespace armdyno
