#include "doctor/binary/elf.hpp"

#include <algorithm>

namespace armdyno::doctor {
namespace {

constexpr size_t k_max_segments = 256;
constexpr size_t k_max_dynamic_entries = 4096;
constexpr size_t k_max_copies = 16;
constexpr size_t k_max_symbol_length = 128;
constexpr size_t k_max_path_length = 4096;

std::string_view string_at(std::string_view strings, uint64_t offset, size_t max_length) {
  const auto text = strings.substr(std::min<uint64_t>(offset, strings.size()), max_length);
  return text.substr(0, text.find('\0'));
}

} // namespace

bool is_elf(std::string_view bytes) {
  return bytes.starts_with(ELFMAG);
}

std::string elf_arch(std::string_view bytes, const std::string& source) {
  // The fields read here lie at the same offsets in both classes.
  const auto header = ByteReader(bytes, source).read<Elf32_Ehdr>();
  const bool wide = header.e_ident[EI_CLASS] == ELFCLASS64;
  switch (header.e_machine) {
  case EM_AARCH64:
    return wide ? "arm64" : "other";
  case EM_X86_64:
    return wide ? "x86_64" : "other";
  case EM_ARM:
    return "arm";
  case EM_386:
    return "x86";
  case EM_QDSP6:
    return "Hexagon";
  default:
    return "other";
  }
}

Elf::Elf(std::string_view bytes, const std::string& source) : m_bytes(bytes), m_source(source) {
  ByteReader file(bytes, source);
  const auto header = file.read<Elf64_Ehdr>();
  if (header.e_phnum > k_max_segments) {
    throw InputError(fmt::format("{} is damaged: it claims {} segments", source, header.e_phnum), "Copy it again.");
  }
  m_sections = table<Elf64_Shdr>(file.slice(header.e_shoff, header.e_shnum, sizeof(Elf64_Shdr)));
  for (const auto& segment : table<Elf64_Phdr>(file.slice(header.e_phoff, header.e_phnum, sizeof(Elf64_Phdr)))) {
    if (segment.p_type == PT_LOAD) {
      file.slice(segment.p_offset, segment.p_filesz);
      m_loaded.push_back(segment);
    } else if (segment.p_type == PT_DYNAMIC) {
      const auto entries = file.slice(segment.p_offset, segment.p_filesz);
      m_dynamic = table<Elf64_Dyn>(entries.substr(0, k_max_dynamic_entries * sizeof(Elf64_Dyn)));
      m_dynamic.erase(std::ranges::find(m_dynamic, DT_NULL, &Elf64_Dyn::d_tag), m_dynamic.end());
    } else if (segment.p_type == PT_GNU_EH_FRAME) {
      m_unwind_index = segment.p_vaddr;
    }
  }
}

std::string_view Elf::at(uint64_t address) const {
  for (const auto& segment : m_loaded) {
    if (address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) {
      return m_bytes.substr(segment.p_offset, segment.p_filesz).substr(address - segment.p_vaddr);
    }
  }
  return {};
}

std::vector<uint64_t> Elf::addresses_of(std::string_view part) const {
  std::vector<uint64_t> addresses;
  for (const auto& segment : m_loaded) {
    const auto loaded = m_bytes.substr(segment.p_offset, segment.p_filesz);
    for (size_t offset = loaded.find(part); offset != std::string_view::npos && addresses.size() < k_max_copies;
         offset = loaded.find(part, offset + 1)) {
      addresses.push_back(segment.p_vaddr + offset);
    }
  }
  return addresses;
}

uint64_t Elf::dynamic_value(int64_t tag) const {
  const auto entry = std::ranges::find(m_dynamic, tag, &Elf64_Dyn::d_tag);
  return entry == m_dynamic.end() ? 0 : entry->d_un.d_val;
}

std::string_view Elf::dynamic_range(int64_t address_tag, int64_t size_tag) const {
  return at(dynamic_value(address_tag)).substr(0, dynamic_value(size_tag));
}

std::vector<std::string> Elf::dynamic_strings(int64_t tag) const {
  const auto strings = dynamic_range(DT_STRTAB, DT_STRSZ);
  std::vector<std::string> values;
  for (const auto& entry : m_dynamic) {
    if (entry.d_tag == tag) {
      values.emplace_back(string_at(strings, entry.d_un.d_val, k_max_path_length));
    }
  }
  return values;
}

void Elf::for_each_symbol(Elf64_Word section_type,
                          const std::function<void(std::string_view, const Elf64_Sym&)>& visit) const {
  const auto section = std::ranges::find(m_sections, section_type, &Elf64_Shdr::sh_type);
  if (section == m_sections.end() || section->sh_link >= m_sections.size()) {
    return;
  }
  const ByteReader file(m_bytes, m_source);
  const auto& names = m_sections[section->sh_link];
  const auto strings = file.slice(names.sh_offset, names.sh_size);
  for (const auto& symbol : table<Elf64_Sym>(file.slice(section->sh_offset, section->sh_size))) {
    visit(string_at(strings, symbol.st_name, k_max_symbol_length), symbol);
  }
}

std::optional<uint64_t> Elf::next_function_after(uint64_t address) const {
  // .eh_frame_hdr as linkers write it: the version, three encodings, a pointer and a count, then sorted pairs
  // of offsets from its own start, the first of each to a function.
  const auto index = at(m_unwind_index);
  if (m_unwind_index == 0 || !index.starts_with("\x01\x1b\x03\x3b")) {
    return {};
  }
  ByteReader reader(index, m_source);
  reader.seek(8);
  for (uint32_t low = 0, count = reader.read<uint32_t>(), high = count; low < count;) {
    const uint64_t middle = low + (high - low) / 2;
    reader.seek(12 + 8 * middle);
    const uint64_t start = m_unwind_index + reader.read<int32_t>();
    if (low == high) {
      return start;
    }
    if (start > address) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return {};
}

} // namespace armdyno::doctor
