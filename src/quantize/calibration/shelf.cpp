#include "quantize/calibration/shelf.hpp"

namespace armdyno {

int64_t Checkpoint::restore(Matrix& state) const {
  int64_t steps_done = 0;
  if (m_shelf.has(m_name)) {
    state = m_shelf.get_matrix<float>(m_name, &steps_done);
  }
  return steps_done;
}

void Checkpoint::reached(int64_t steps_done, const Matrix& state) {
  if (m_since_saved.elapsed() >= 30 * m_time_to_save) {
    const Stopwatch saving;
    m_shelf.put_matrix(m_name, state, steps_done);
    m_time_to_save = saving.elapsed();
    m_since_saved = {};
  }
}

} // namespace armdyno
