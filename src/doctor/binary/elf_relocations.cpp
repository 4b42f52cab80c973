#include "doctor/binary/elf.hpp"

#include <algorithm>

namespace armdyno::doctor {
namespace {

constexpr int64_t k_android_rela = DT_LOOS + 4;
constexpr int64_t k_android_rela_size = DT_LOOS + 5;

// Signed LEB128, in two's complement.
uint64_t read_varint(ByteReader& reader) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = reader.read<uint8_t>();
    value |= static_cast<uint64_t>(byte & 0x7FU) << shift;
    if ((byte & 0x80U) == 0) {
      return (byte & 0x40U) != 0 && shift < 57 ? value | ~uint64_t{0} << (shift + 7) : value;
    }
  }
  return value;
}

// Android's APS2 format: groups of relocations, where a field is given either once for the group or for each.
void unpack_relocations(ByteReader packed, uint64_t max_count, const std::function<void(const Elf64_Rela&)>& visit) {
  enum : uint64_t { shared_info = 1, shared_step = 2, shared_addend = 4, has_addend = 8 };
  packed.take(4);
  uint64_t left = std::min(read_varint(packed), max_count);
  uint64_t offset = read_varint(packed);
  uint64_t addend = 0;
  while (left > 0) {
    uint64_t count = std::min(read_varint(packed), left);
    const uint64_t flags = read_varint(packed);
    const auto has = [&](uint64_t flag) { return (flags & flag) == flag; };
    const uint64_t step = has(shared_step) ? read_varint(packed) : 0;
    const uint64_t group_info = has(shared_info) ? read_varint(packed) : 0;
    addend = has(has_addend) ? addend + (has(shared_addend) ? read_varint(packed) : 0) : 0;
    for (left -= count; count > 0; --count) {
      offset += has(shared_step) ? step : read_varint(packed);
      const uint64_t info = has(shared_info) ? group_info : read_varint(packed);
      addend += has(has_addend) && !has(shared_addend) ? read_varint(packed) : 0;
      visit({offset, info, static_cast<int64_t>(addend)});
    }
  }
}

} // namespace

std::map<uint64_t, uint64_t> Elf::relocated_pointers(uint64_t begin, uint64_t end) const {
  std::map<uint64_t, uint64_t> pointers;
  const auto apply = [&](const Elf64_Rela& relocation) {
    if (relocation.r_offset < begin || relocation.r_offset >= end) {
      return;
    }
    uint64_t base = 0;
    if (const uint64_t symbol = ELF64_R_SYM(relocation.r_info); symbol != 0) {
      const auto entry = at(dynamic_value(DT_SYMTAB) + symbol * sizeof(Elf64_Sym));
      base = ByteReader(entry, m_source).read<Elf64_Sym>().st_value;
    }
    pointers[relocation.r_offset] = base + relocation.r_addend;
  };
  std::ranges::for_each(table<Elf64_Rela>(dynamic_range(DT_RELA, DT_RELASZ)), apply);
  if (const auto packed = dynamic_range(k_android_rela, k_android_rela_size); packed.starts_with("APS2")) {
    unpack_relocations({packed, m_source}, m_bytes.size() / sizeof(uint64_t), apply);
  }
  return pointers;
}

} // namespace armdyno::doctor
