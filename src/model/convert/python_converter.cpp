#include "model/convert/python_converter.hpp"

#include "util/error.hpp"
#include "util/paths.hpp"
#include "util/process.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

namespace armdyno {
namespace assets {
extern const std::string_view k_run_converter;
}

namespace {

constexpr const char* k_script = "convert_hf_to_gguf.py";

// With -c, Python would import from the current folder, which may be the model's. The script's folder takes its place.
constexpr std::string_view k_start = "import sys; sys.path[0] = sys.argv[1].rpartition('/')[0]\n";

// Importing them would take many seconds.
constexpr const char* k_list_missing_packages =
    "from importlib.util import find_spec; print(*(p for p in ('torch', 'transformers', 'numpy') if not find_spec(p)))";

// /usr for the package. A source build has llama.cpp's source here and, once tested, a Python with the packages.
fs::path beside_lib(const char* path) {
  return engine_dir().parent_path().parent_path() / path;
}

fs::path find_script() {
  if (const auto chosen = environment("ARMDYNO_CONVERTER")) {
    return fs::absolute(*chosen);
  }
  const fs::path in_source = beside_lib("deps/llama.cpp") / k_script;
  return fs::exists(in_source) ? in_source : beside_lib("share/armdyno/converter") / k_script;
}

fs::path own_environment() {
  return user_cache_dir() / "armdyno-python";
}

std::string find_python() {
  if (const auto chosen = environment("ARMDYNO_PYTHON")) {
    return *chosen;
  }
  for (const fs::path& folder : {own_environment(), beside_lib("venv")}) {
    if (fs::exists(folder / "bin/python")) {
      return folder / "bin/python";
    }
  }
  return "python3";
}

std::string how_to_get_packages(const fs::path& script) {
  const fs::path requirements = script.parent_path() / "requirements/requirements-convert_hf_to_gguf.txt";
  return fmt::format(
      "Install its packages once, with this command{}:\n  {} && {}\nOr give armdyno a BF16 GGUF of the model.",
      environment("ARMDYNO_PYTHON") ? ", and unset ARMDYNO_PYTHON" : "",
      shell_command({"python3", "-m", "venv", own_environment()}),
      shell_command({own_environment() / "bin/pip", "install", "-r", requirements}));
}

// It lists the classes that it converts in this file. Other layouts are given the benefit of the doubt.
bool may_know(const fs::path& script, const std::string& model_class) {
  const fs::path list = script.parent_path() / "conversion" / "__init__.py";
  return !fs::exists(list) || read_file(list).contains('"' + model_class + '"');
}

std::string last_line(const std::string& output) {
  const auto all = lines(trim(output));
  return all.empty() ? "it gave no reason" : std::string(all.back().substr(0, 500));
}

} // namespace

PythonConverter::PythonConverter(const std::string& model_class, const std::string& need)
    : m_need(need), m_python(find_python()), m_script(find_script()) {
  if (!fs::is_regular_file(m_script)) {
    throw InputError(fmt::format("{}, which is not at {}", need, m_script.string()),
                     environment("ARMDYNO_CONVERTER")
                         ? "Unset ARMDYNO_CONVERTER to use the one that comes with armdyno."
                         : "Set ARMDYNO_CONVERTER to llama.cpp's convert_hf_to_gguf.py.");
  }
  m_script = fs::canonical(m_script); // its modules are beside the file, not beside a link to it
  if (!may_know(m_script, model_class)) {
    throw InputError(fmt::format("{}, which does not know {} either", need, model_class),
                     "Choose a model that llama.cpp supports, or set ARMDYNO_CONVERTER to a newer converter.");
  }
  if (!find_program(m_python) && !fs::exists(m_python)) {
    throw InputError(fmt::format("{}, and {} is not installed", need, m_python), how_to_get_packages(m_script));
  }
  const auto check = run_command({m_python, "-c", fmt::format("{}{}", k_start, k_list_missing_packages), m_script},
                                 std::chrono::minutes(2));
  if (check.exit_code != 0 || !trim(check.out).empty()) {
    const auto fault = check.exit_code != 0 ? "fails: " + last_line(check.err) : "lacks " + last_line(check.out);
    throw InputError(fmt::format("{}, and {} {}", need, m_python, fault), how_to_get_packages(m_script));
  }
}

void PythonConverter::convert(const fs::path& folder, const std::string& name, ggml_type type, uint64_t expected_bytes,
                              const fs::path& output) const {
  note(fmt::format("Converting {} with {}", name, m_script.string()));
  // Offline, it cannot fetch and run code that the model's settings point to.
  Process converter({m_python, "-c", fmt::format("{}{}", k_start, assets::k_run_converter), m_script,
                     fs::absolute(folder), "--outtype=" + std::string(ggml_type_name(type)), "--model-name=" + name,
                     "--outfile=" + fs::absolute(output).string()},
                    {"HF_HUB_OFFLINE=1", "PYTHONDONTWRITEBYTECODE=1"});
  Progress progress("Converting " + name, static_cast<double>(expected_bytes));
  while (!converter.output_ended()) {
    converter.read_line(Seconds(0.5));
    progress.set(static_cast<double>(std::min<uint64_t>(fs::file_size(output), expected_bytes)));
  }
  if (const auto ended = converter.finish(std::chrono::minutes(10)); ended.exit_code != 0) {
    const auto cause = fmt::format("{}, which failed: {}", m_need, last_line(ended.err));
    if (cause.contains("OSError") || ended.exit_code > 128) {
      throw SystemError(cause, "Check the free disk space and memory, and run it again.");
    }
    throw InputError(cause, "Update the converter and its Python packages, or give armdyno a BF16 GGUF of the model.");
  }
}

} // namespace armdyno
