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
       .flags = [](S s) { return Words{"-t", to_string(s.threads)}; }},
      {.name = "batch_threads",
       .field = &Settings::batch_threads,
       .invalidates = Invalidates::threads,
       .part = Part::prefill,
       .not_in = {llama_rn},
       .flags = [](S s) { return Words{"-tb", to_string(s.batch_threads)}; }},
      {.name = "cpus",
       .field = &Settings::cpus,
       .invalidates = Invalidates::threads,
       .part = Part::decode,
       .not_in = {llama_rn},
       .flags = [](S s) { return when(!s.cpus.empty(), {"-C", cpu_mask(s.cpus)}); },
       .phrase = [](S s) { return "decode on " + cores(s.cpus); }},
      {.name = "batch_cpus",
       .field = &Settings::batch_cpus,
       .invalidates = Invalidates::threads,
       .part = Part::prefill,
       .not_in = {llama_rn},
       .flags = [](S s) { return when(!s.batch_cpus.empty(), {"-Cb", cpu_mask(s.batch_cpus)}); },
       .phrase = [](S s) { return "prefill on " + cores(s.batch_cpus); }},
      {.name = "flash_attention",
       .field = &Settings::flash_attention,
       .invalidates = Invalidates::context,
       .values = {{.flash_attention = true}, {.flash_attention = false}},
       .flags = [](S s) { return Words{"-fa", s.flash_attention ? "on" : "off"}; },
       .phrase = [](S s) { return switched(s.flash_attention, "flash attention"); }},
      {.name = "kv_type",
       .field = &Settings::kv_type,
       .invalidates = Invalidates::context,
       .arithmetic = Arithmetic::changes,
       .values = {{.kv_type = KvType::f16}, {.kv_type = KvType::q8_0}},
       .flags =
           [](S s) { return when(s.kv_type != KvType::f16, {"-ctk", name_of(s.kv_type), "-ctv", name_of(s.kv_type)}); },
       .phrase = [](S s) { return "KV " + name_of(s.kv_type); }},
      {.name = "ubatch",
       .field = &Settings::ubatch,
       .invalidates = Invalidates::context,
       .part = Part::prefill,
       .values = {{.ubatch = 64}, {.ubatch = 128}, {.ubatch = 256}, {.ubatch = 512}},
       .flags = [](S s) { return when(s.ubatch != Settings().ubatch, {"-ub", to_string(s.ubatch)}); },
       .phrase = [](S s) { return "micro-batch " + to_string(s.ubatch); }},
      {.name = "repack",
       .field = &Settings::repack,
       .invalidates = Invalidates::model,
       .arithmetic = Arithmetic::changes,
       .values = {{.repack = true}, {.repack = false}},
       .flags = [](S s) { return when(!s.repack, {"--no-repack"}); },
       .phrase = [](S s) { return switched(s.repack, "repack"); }},
      {.name = "mmap",
       .field = &Settings::mmap,
       .invalidates = Invalidates::model,
       .values = {{.mmap = true}, {.mmap = false}},
       .flags = [](S s) { return when(!s.mmap, {"--load-mode", "none"}); },
       .phrase = [](S s) { return switched(s.mmap, "mmap"); }},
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
       .phrase = speculation_phrase},
      {.name = "ctx",
       .field = &Settings::ctx,
       .invalidates = Invalidates::context,
       .flags = [](S s) { return Words{"-c", to_string(s.ctx)}; }},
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
  Words args;
  for (const Knob& knob : knobs()) {
    std::ranges::move(knob.flags(settings), std::back_inserter(args));
  }
  // The server's own defaults, several slots and an 8 GB prompt cache, would break the memory budget.
  args.insert(args.end(), {"-np", "1", "--cache-ram", "0"});
  return args;
}

} // namespace armdyno
