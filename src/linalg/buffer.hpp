#pragma once

#include <cstddef>
#include <memory>

namespace armdyno {

struct BufferReturn {
  size_t bytes;
  void operator()(void* memory) const;
};

// Memory that starts on a cache line, with its contents not set.
using Buffer = std::unique_ptr<void, BufferReturn>;
Buffer take_buffer(size_t bytes);

// While one is alive, large buffers are kept for reuse. Every layer asks for the same sizes, and having the kernel
// clear fresh pages for each took a fifth of the time.
class ScopedBufferReuse {
public:
  ScopedBufferReuse();
  ~ScopedBufferReuse();
  ScopedBufferReuse(const ScopedBufferReuse&) = delete;
  ScopedBufferReuse& operator=(const ScopedBufferReuse&) = delete;
};

} // namespace armdyno
