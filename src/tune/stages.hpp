#pragma once

#include "model/source/source.hpp"
#include "tune/tune.hpp"

namespace armdyno {

enum class Stage { answers, files, quality, devices };

// Tells the user what a run will do, where it is, and roughly how long the rest may take with nothing cached.
class Stages {
public:
  // Lists them.
  Stages(const SourceModel& model, const TuneOptions& options);

  // Says nothing of a stage that this run does not have.
  void begin(Stage stage) const;

private:
  struct Planned {
    Stage stage;
    std::string title;
    Seconds length;
  };

  std::vector<Planned> m_planned;
};

} // namespace armdyno
