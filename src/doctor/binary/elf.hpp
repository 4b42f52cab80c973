#pragma once

#include "util/byte_reader.hpp"

#include <elf.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace armdyno::doctor {

bool is_elf(std::string_view bytes);

// "arm64", "x86_64", "arm", "x86", "Hexagon" or "other". Throws InputError if the header is cut short.
std::string elf_arch(std::string_view bytes, const std::string& source);

// A linked 64-bit little-endian ELF file. Whatever points outside it is an InputError that names `source`.
class Elf {
public:
  // `bytes` must outlive this.
  Elf(std::string_view bytes, const std::string& source);

  std::string_view bytes() const { return m_bytes; }
  const std::vector<Elf64_Phdr>& loaded_segments() const { return m_loaded; }

  // What is loaded at an address, up to the end of its segment. Empty if nothing is.
  std::string_view at(uint64_t address) const;
  // The first few places where these bytes are loaded.
  std::vector<uint64_t> addresses_of(std::string_view part) const;
  // The strings of one kind of dynamic entry, such as DT_NEEDED.
  std::vector<std::string> dynamic_strings(int64_t tag) const;
  // Over SHT_DYNSYM, or SHT_SYMTAB, which stripping removes. Very long names come shortened.
  void for_each_symbol(Elf64_Word section_type,
                       const std::function<void(std::string_view name, const Elf64_Sym&)>& visit) const;
  // From the unwinding index, which stripping leaves. Empty if the file has none, or no function follows.
  std::optional<uint64_t> next_function_after(uint64_t address) const;
  // The pointers that the loader writes between two addresses, as if it loaded the file at zero.
  std::map<uint64_t, uint64_t> relocated_pointers(uint64_t begin, uint64_t end) const;

private:
  template <typename T> std::vector<T> table(std::string_view part) const {
    std::vector<T> items(part.size() / sizeof(T));
    ByteReader reader(part, m_source);
    for (auto& item : items) {
      item = reader.read<T>();
    }
    return items;
  }
  uint64_t dynamic_value(int64_t tag) const;
  std::string_view dynamic_range(int64_t address_tag, int64_t size_tag) const;

  std::string_view m_bytes;
  std::string m_source;
  std::vector<Elf64_Phdr> m_loaded;
  std::vector<Elf64_Shdr> m_sections;
  std::vector<Elf64_Dyn> m_dynamic;
  uint64_t m_unwind_index = 0;
};

} // namespace armdyno::doctor
