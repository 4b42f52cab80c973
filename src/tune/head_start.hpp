#pragma once

#include "tune/contenders.hpp"
#include "tune/run_folder.hpp"

#include <atomic>
#include <thread>

namespace armdyno {

// Phones start their search on a stand-in, in the background, while the host calibrates. Their samples go to journals,
// which the search proper replays. So whatever ends this early, such as a pulled cable, is met and reported there.
class HeadStart {
public:
  // `early` has the files so far. The phones are left alone until `kernel_times` are ready.
  HeadStart(const SavedRun& saved, const RunFolder& folder, const std::vector<Device>& devices, const Contenders& early,
            const Aim& aim, const PendingKernelTimes& kernel_times);
  // Stops the phones at their next sample.
  ~HeadStart() { m_abandoned = true; }

  void wait();

private:
  std::atomic<bool> m_abandoned = false;
  std::vector<std::jthread> m_threads;
};

} // namespace armdyno
