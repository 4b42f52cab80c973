#include "util/cache_lock.hpp"

#include "util/file.hpp"

#include <cerrno>
#include <fcntl.h>
#include <mutex>
#include <sys/file.h>

namespace armdyno {
namespace {

const Fd& cache_folder(const fs::path& cache) {
  static const Fd folder = [&] {
    std::error_code ignored;
    fs::create_directories(cache, ignored);
    return Fd(open(cache.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  }();
  return folder;
}

} // namespace

void share_cache(const fs::path& cache) {
  static std::once_flag once;
  std::call_once(once, [&] { flock(cache_folder(cache).get(), LOCK_SH); });
}

bool try_claim_cache(const fs::path& cache) {
  share_cache(cache); // now, so that no later call weakens the claim
  return flock(cache_folder(cache).get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

} // namespace armdyno
