#include "cli/commands.hpp"
#include "model/gguf/info.hpp"
#include "model/source/source.hpp"
#include "util/json.hpp"
#include "util/units.hpp"

namespace armdyno::cli {
namespace {

struct ConvertArguments {
  std::string model;
  std::string output;
  std::string type;
};

ExitCode convert(const ConvertArguments& options) {
  if (options.output.empty() || options.output.ends_with('/')) {
    throw InputError(fmt::format("-o '{}' is not the name of a file", options.output), "Give one such as model.gguf.");
  }
  const Precision asked = options.type == "F16" ? Precision::f16 : Precision::bf16;
  const SourceModel model =
      convert_model(options.model, options.output, options.type.empty() ? Precision::as_stored : asked);
  const GgufInfo info = read_gguf_info(model.gguf);
  int64_t weights = 0;
  for (const GgufTensor& tensor : info.tensors) {
    weights += tensor.rows * tensor.columns;
  }
  if (json_wanted()) {
    print_json({{"name", model.name},
                {"origin", model.origin},
                {"file", options.output},
                {"type", model.type},
                {"file_bytes", info.file_bytes},
                {"architecture", info.architecture},
                {"layers", info.layers},
                {"weights", weights}});
  } else {
    print_text(fmt::format("Wrote {}: {} in {}, {} ({}, {} layers, {:.1f} million weights)\n", options.output,
                           model.name, model.type, format_bytes(info.file_bytes), info.architecture, info.layers,
                           static_cast<double>(weights) / 1e6));
  }
  return ExitCode::done;
}

} // namespace

void define_convert(Command& command) {
  const auto options = std::make_shared<ConvertArguments>();
  command.option("MODEL", options->model, "A hub id (org/name[@revision]), a hub URL, a Hugging Face folder or a GGUF")
      .required();
  command.option("-o,--output", options->output, "The GGUF to write").required().value_name("FILE");
  command.option("--type", options->type, "Of the weights; by default, the model's own")
      .one_of({"F16", "BF16"})
      .value_name("TYPE");
  command.action([options] { return convert(*options); });
}

} // namespace armdyno::cli
