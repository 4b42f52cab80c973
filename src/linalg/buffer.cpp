#include "linalg/buffer.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <new>

namespace armdyno {
namespace {

constexpr std::align_val_t k_cache_line{64};
constexpr size_t k_least_bytes_kept = size_t{256} << 10U;
constexpr size_t k_most_idle_bytes = size_t{1536} << 20U;

struct IdleBuffer {
  void* memory;
  size_t bytes;
};

std::mutex idle_mutex;
std::deque<IdleBuffer> idle; // the most recently used first
size_t idle_bytes = 0;
int open_scopes = 0;

void free_surplus() {
  for (; idle_bytes > (open_scopes > 0 ? k_most_idle_bytes : 0); idle.pop_back()) {
    idle_bytes -= idle.back().bytes;
    operator delete(idle.back().memory, k_cache_line);
  }
}

} // namespace

void BufferReturn::operator()(void* memory) const {
  if (bytes < k_least_bytes_kept) {
    operator delete(memory, k_cache_line);
    return;
  }
  const std::scoped_lock lock(idle_mutex);
  idle.push_front({memory, bytes});
  idle_bytes += bytes;
  free_surplus();
}

Buffer take_buffer(size_t bytes) {
  if (bytes >= k_least_bytes_kept) {
    const std::scoped_lock lock(idle_mutex);
    if (const auto found = std::ranges::find(idle, bytes, &IdleBuffer::bytes); found != idle.end()) {
      Buffer buffer(found->memory, {bytes});
      idle_bytes -= bytes;
      idle.erase(found);
      return buffer;
    }
  }
  return {operator new(bytes, k_cache_line), {bytes}};
}

ScopedBufferReuse::ScopedBufferReuse() {
  const std::scoped_lock lock(idle_mutex);
  ++open_scopes;
}

ScopedBufferReuse::~ScopedBufferReuse() {
  const std::scoped_lock lock(idle_mutex);
  --open_scopes;
  free_surplus();
}

} // namespace armdyno
