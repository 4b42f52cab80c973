#include "protocol/settings.hpp"

#include "util/json.hpp"

#include <algorithm>

namespace armdyno {

ARMDYNO_DEFINE_JSON(Speculation, kind, match, draft)

namespace {

using Words = std::vector<std::string>;
using S = const Settings&;
using std::to_string;

Words when(bool wanted, const Words& words) {
  return wanted ? words : Words();
}

std::string switched(bool on, const std::string& what) {
  return on ? what : "no " + what;
}

std::string cores(const std::vector<int>& cpus) {
  return cpus.empty() ? "any core" : cpu_mask(cpus);
}

Words speculation_flags(const Settings& settings) {
  const auto& [kind, match, draft] = settings.speculation;
  Words flags = when(kind != Drafter::none, {"--spec-type", name_of(kind)});
  const auto add = [&](const char* flag, int value) { flags.insert(flags.end(), {flag, to_string(value)}); };
  if (kind == Drafter::ngram_simple) {
    add("--spec-ngram-simple-size-n", match);
    add("--spec-ngram-simple-size-m", draft);
  } else if (kind == Drafter::ngram_mod) {
    add("--spec-ngram-mod-n-match", match);
    add("--spec-ngram-mod-n-min", draft / 2);
    add("--spec-ngram-mod-n-max", draft);
  } else if (kind == Drafter::mtp) {
    add("--spec-draft-n-max", draft);
  }
  return flags;
}

std::string speculation_phrase(const Settings& settings) {
  const auto& [kind, match, draft] = settings.speculation;
  if (kind == Drafter::none) {
    return "no speculation";
  }
  return name_of(kind) + " drafts of " + to_string(draft) + (match > 0 ? " after " + to_string(match) : "");
}

} // namespace

const std::vector<Knob>& knobs() {
  using enum Runtime;
  using enum Drafter;
  static const std::vector<Knob> table{
      {.name = "threads",
       .field = &Settings::threads,
       .invalidates = Invalidates::threads,
       .part = Part::decode,
       .flags = [](S s) { return Words{"-t", to_string(s.threads)}; },
       .in_c = {"int", "params.n_threads = settings->threads;"},
       .in_llama_rn = [](S s) { return Json{{"n_threads", s.threads}}; }},
      {.name = "batch_threads",
       .field = &Settings::batch_threads,
       .invalidates = Invalidates::threads,
       .part = Part::prefill,
       .not_in = {llama_rn},
       .flags = [](S s) { return Words{"-tb", to_string(s.batch_threads)}; },
       .in_c = {"int", "params.n_threads_batch = settings->batch_threads;"},
       .title = "prefill threads"},
      {.name = "cpus",
       .field = &Settings::cpus,
       .invalidates = Invalidates::threads,
       .part = Part::decode,
       .not_in = {llama_rn},
       .flags = [](S s) { return when(!s.cpus.empty(), {"-C", cpu_mask(s.cpus)}); },
       .phrase = [](S s) { return "decode on " + cores(s.cpus); },
       .in_c = {"const char *"},
       .title = "cores"},
      {.name = "batch_cpus",
       .field = &Settings::batch_cpus,
       .invalidates = Invalidates::threads,
       .part = Part::prefill,
       .not_in = {llama_rn},
       .flags = [](S s) { return when(!s.batch_cpus.empty(), {"-Cb", cpu_mask(s.batch_cpus)}); },
       .phrase = [](S s) { return "prefill on " + cores(s.batch_cpus); },
       .in_c = {"const char *"},
       .title = "cores"},
      {.name = "flash_attention",
       .field = &Settings::flash_attention,
       .invalidates = Invalidates::context,
       .values = {{.flash_attention = true}, {.flash_attention = false}},
       .flags = [](S s) { return Words{"-fa", s.flash_attention ? "on" : "off"}; },
       .phrase = [](S s) { return switched(s.flash_attention, "flash attention"); },
       .in_c = {"bool", "params.flash_attn_type = settings->flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : "
                        "LLAMA_FLASH_ATTN_TYPE_DISABLED;"},
       .in_llama_rn = [](S s) { return Json{{"flash_attn_type", s.flash_attention ? "on" : "off"}}; }},
      {.name = "kv_type",
       .field = &Settings::kv_type,
       .invalidates = Invalidates::context,
       .arithmetic = Arithmetic::changes,
       .values = {{.kv_type = KvType::f16}, {.kv_type = KvType::q8_0}},
       .flags =
           [](S s) { return when(s.kv_type != KvType::f16, {"-ctk", name_of(s.kv_type), "-ctv", name_of(s.kv_type)}); },
       .phrase = [](S s) { return "KV " + name_of(s.kv_type); },
       .in_c = {"enum ggml_type", "params.type_k = params.type_v = settings->kv_type;", "GGML_TYPE_"},
       .in_llama_rn = [](S s) { return Json{{"cache_type_k", s.kv_type}, {"cache_type_v", s.kv_type}}; }},
      {.name = "ubatch",
       .field = &Settings::ubatch,
       .invalidates = Invalidates::context,
       .part = Part::prefill,
       .values = {{.ubatch = 64}, {.ubatch = 128}, {.ubatch = 256}, {.ubatch = 512}},
       .flags = [](S s) { return when(s.ubatch != Settings().ubatch, {"-ub", to_string(s.ubatch)}); },
       .phrase = [](S s) { return "micro-batch " + to_string(s.ubatch); },
       .in_c = {"uint32_t", "params.n_ubatch = settings->ubatch;"},
       .in_llama_rn = [](S s) { return Json{{"n_ubatch", s.ubatch}}; }},
      {.name = "repack",
       .field = &Settings::repack,
       .invalidates = Invalidates::model,
       .arithmetic = Arithmetic::changes,
       .values = {{.repack = true}, {.repack = false}},
       .flags = [](S s) { return when(!s.repack, {"--no-repack"}); },
       .phrase = [](S s) { return switched(s.repack, "repack"); },
       .in_c = {"bool", "params.use_extra_bufts = settings->repack;"},
       .in_llama_rn = [](S s) { return Json{{"no_extra_bufts", !s.repack}}; }},
      {.name = "mmap",
       .field = &Settings::mmap,
       .invalidates = Invalidates::model,
       .values = {{.mmap = true}, {.mmap = false}},
       .flags = [](S s) { return when(!s.mmap, {"--load-mode", "none"}); },
       .phrase = [](S s) { return switched(s.mmap, "mmap"); },
       .in_c = {"bool", "params.load_mode = settings->mmap ? LLAMA_LOAD_MODE_MMAP : LLAMA_LOAD_MODE_NONE;"},
       .in_llama_rn = [](S s) { return Json{{"use_mmap", s.mmap}}; }},
      // Repacked kernels work in fours, and a draft is checked along with the token before it. The likeliest to
      // pay comes first.
      {.name = "speculation",
       .field = &Settings::speculation,
       .invalidates = Invalidates::server,
       .part = Part::request,
       .not_in = {c, llama_android, llama_rn},
       .values = {{.speculation = {}},
                  {.speculation = {ngram_simple, 3, 7}},
                  {.speculation = {mtp, 0, 3}},
                  {.speculation = {ngram_simple, 3, 15}},
                  {.speculation = {ngram_simple, 2, 3}},
                  {.speculation = {ngram_simple, 2, 7}},
                  {.speculation = {ngram_mod, 6, 7}}},
       .flags = speculation_flags,
       .phrase = speculation_phrase,
       .title = "speculation"},
      {.name = "ctx",
       .field = &Settings::ctx,
       .invalidates = Invalidates::context,
       .flags = [](S s) { return Words{"-c", to_string(s.ctx)}; },
       .in_c = {"uint32_t", "params.n_ctx = settings->ctx;"},
       .in_llama_rn = [](S s) { return Json{{"n_ctx", s.ctx}}; }},
  };
  return table;
}

bool is_valid(const Settings& settings) {
  return settings.flash_attention || settings.kv_type == KvType::f16;
}

bool Knob::differs(const Settings& a, const Settings& b) const {
  return std::visit([&](auto member) { return a.*member != b.*member; }, field);
}

void Knob::copy(const Settings& from, Settings& to) const {
  std::visit([&](auto member) { to.*member = from.*member; }, field);
}

bool Knob::is_in(Runtime runtime) const {
  return std::ranges::count(not_in, runtime) == 0;
}

void to_json(Json& json, const Settings& value) {
  for (const Knob& knob : knobs()) {
    std::visit([&](auto member) { json[std::string(knob.name)] = value.*member; }, knob.field);
  }
}

void from_json(const Json& json, Settings& value) {
  for (const Knob& knob : knobs()) {
    if (const auto found = json.find(knob.name); found != json.end()) {
      std::visit([&](auto member) { found->get_to(value.*member); }, knob.field);
    }
  }
}

Settings only(const Settings& settings, const std::function<bool(const Knob&)>& keep) {
  Settings part;
  for (const Knob& knob : knobs()) {
    if (keep(knob)) {
      knob.copy(settings, part);
    }
  }
  return part;
}

Settings only(const Settings& settings, Invalidates level) {
  return only(settings, [&](const Knob& knob) { return knob.invalidates == level; });
}

std::string cpu_mask(const std::vector<int>& cpus) {
  std::vector<unsigned> digits(cpus.empty() ? 1 : std::ranges::max(cpus) / 4 + 1);
  for (const int cpu : cpus) {
    digits[cpu / 4] |= 1U << (cpu % 4);
  }
  std::string mask = "0x";
  std::for_each(digits.rbegin(), digits.rend(), [&](unsigned digit) { mask += "0123456789ABCDEF"[digit]; });
  return mask;
}

std::vector<std::string> llama_args(const Settings& settings) {
  return llama_args(settings, [](const Knob&) { return true; });
}

std::vector<std::string> llama_args(const Settings& settings, const std::function<bool(const Knob&)>& keep) {
  Words args;
  for (const Knob& knob : knobs()) {
    std::ranges::move(when(keep(knob), knob.flags(settings)), std::back_inserter(args));
  }
  // The server's own defaults, several slots and an 8 GB prompt cache, would break the memory budget.
  args.insert(args.end(), {"-np", "1", "--cache-ram", "0"});
  return args;
}

std::vector<std::string> lost_in(Runtime runtime, const Settings& settings) {
  const Settings untold{.batch_threads = settings.threads}; // what llama.cpp does by itself
  Words lost;
  for (const Knob& knob : knobs()) {
    if (!knob.is_in(runtime) && knob.differs(settings, untold) && std::ranges::count(lost, knob.title) == 0) {
      lost.emplace_back(knob.title);
    }
  }
  return lost;
}

} // namespace armdyno
