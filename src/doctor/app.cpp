#include "doctor/app.hpp"

namespace armdyno::doctor {

void App::add(Library library) {
  if (arch.empty() && library.runs_on_a_cpu()) {
    arch = library.arch;
  }
  if (library.arch.empty() || library.arch != arch) {
    skipped.push_back(library.path + ", which is " + library.content());
    strays.push_back(std::move(library));
    return;
  }
  if (library.variant) {
    variants.push_back(*library.variant);
  }
  libraries.push_back(std::move(library));
}

} // namespace armdyno::doctor
