#include "model/convert/python_converter.hpp"

#include "model/gguf/info.hpp"
#include "util/error.hpp"
#include "util/paths.hpp"
#include "util/process.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

namespace armdyno {
namespace {

constexpr const char* k_script = "convert_hf_to_gguf.py";

constexpr const char* k_how_to_get = R"(Get it, then run this again:
  git clone --depth 1 https://github.com/ggml-org/llama.cpp && python3 -m venv llama.cpp/venv
  llama.cpp/venv/bin/pip install -r llama.cpp/requirements/requirements-convert_hf_to_gguf.txt
  export ARMDYNO_CONVERTER="$PWD/llama.cpp/convert_hf_to_gguf.py" ARMDYNO_PYTHON="$PWD/llama.cpp/venv/bin/python"
Or give armdyno an F16 GGUF of the model.)";

// Importing them would take many seconds.
constexpr const char* k_list_missing_packages =
    "from importlib.util import find_spec; print(*(p for p in ('torch', 'transformers', 'numpy') if not find_spec(p)))";

// A source build has llama.cpp's source beside its libraries and, once tested, a Python with the packages.
fs::path in_source_build(const char* path) {
  return engine_dir().parent_path().parent_path() / path;
}

fs::path find_script() {
  if (const auto chosen = environment("ARMDYNO_CONVERTER")) {
    return fs::absolute(*chosen);
  }
  return find_program(k_script).value_or(in_source_build("deps/llama.cpp") / k_script);
}

std::string find_python() {
  const fs::path own = in_source_build("venv/bin/python");
  return environment("ARMDYNO_PYTHON").value_or(fs::exists(own) ? own.string() : "python3");
}

// It lists the classes that it converts in this file. Other layouts are given the benefit of the doubt.
bool may_know(const fs::path& script, const std::string& model_class) {
  const fs::path list = fs::canonical(script).parent_path() / "conversion" / "__init__.py";
  return !fs::exists(list) || contains(read_file(list), '"' + model_class + '"');
}

std::string last_line(const std::string& output) {
  const auto all = lines(trim(output));
  return all.empty() ? "it gave no reason" : std::string(all.back().substr(0, 500));
}

} // namespace

PythonConverter::PythonConverter(const std::string& model_class, const std::string& need)
    : m_need(need), m_python(find_python()), m_script(find_script()) {
  if (!fs::is_regular_file(m_script)) {
    const auto where = environment("ARMDYNO_CONVERTER") ? "at " + m_script.string() : "installed";
    throw InputError(fmt::format("{}, which is not {}", need, where), k_how_to_get);
  }
  if (!may_know(m_script, model_class)) {
    throw InputError(fmt::format("{}, which does not know {} either", need, model_class),
                     "Choose a model that llama.cpp supports, or set ARMDYNO_CONVERTER to a newer converter.");
  }
  if (!find_program(m_python) && !fs::exists(m_python)) {
    throw InputError(fmt::format("{}, and {} is not installed", need, m_python), k_how_to_get);
  }
  const auto check = run_command({m_python, "-c", k_list_missing_packages}, std::chrono::minutes(2));
  if (check.exit_code != 0 || !trim(check.out).empty()) {
    const auto fault = check.exit_code != 0 ? "fails: " + last_line(check.err) : "lacks " + last_line(check.out);
    throw InputError(fmt::format("{}, and {} {}", need, m_python, fault), k_how_to_get);
  }
}

void PythonConverter::convert(const fs::path& folder, const std::string& name, uint64_t expected_bytes,
                              const fs::path& output) const {
  AtomicFile result(output);
  // The converter would read braces in the user's file name as a template.
  const AtomicFile scratch(fs::absolute(output).parent_path() / "converted");
  note(fmt::format("Converting {} with {}", name, m_script.string()));
  // Offline, it cannot fetch and run code that the model's settings point to.
  Process converter({m_python, m_script, fs::absolute(folder), "--outtype=f16", "--model-name=" + name,
                     "--outfile=" + scratch.temporary_path().string()},
                    {"HF_HUB_OFFLINE=1", "PYTHONDONTWRITEBYTECODE=1"});
  Progress progress("Converting " + name, static_cast<double>(expected_bytes));
  while (!converter.output_ended()) {
    converter.read_line(Seconds(0.5));
    progress.set(static_cast<double>(std::min<uint64_t>(fs::file_size(scratch.temporary_path()), expected_bytes)));
  }
  if (const auto ended = converter.finish(std::chrono::minutes(10)); ended.exit_code != 0) {
    const auto cause = fmt::format("{}, which failed: {}", m_need, last_line(ended.err));
    if (contains(cause, "OSError") || ended.exit_code > 128) {
      throw SystemError(cause, "Check the free disk space and memory, and run it again.");
    }
    throw InputError(cause, "Update the converter and its Python packages, or give armdyno an F16 GGUF of the model.");
  }
  read_gguf_info(scratch.temporary_path());
  fs::rename(scratch.temporary_path(), result.temporary_path());
  result.commit();
}

} // namespace armdyno
