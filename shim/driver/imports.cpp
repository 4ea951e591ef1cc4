#include "shim/driver/imports.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <span>
#include <utility>

#include "shim/driver/library.hpp"

namespace cugate::driver {
namespace {

// The value of one entry of the dynamic section, or 0. The loader has made the addresses among them absolute.
ElfW(Addr) dynamic_entry(const link_map& library, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_ptr;
  }
  return 0;
}

// The word of the global offset table through which the library calls `name`, or null.
void** import_slot(const link_map& library, const char* name) {
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(dynamic_entry(library, DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(dynamic_entry(library, DT_STRTAB));
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    const auto* first = reinterpret_cast<const ElfW(Rela)*>(dynamic_entry(library, table));
    for (const ElfW(Rela) & relocation : std::span(first, dynamic_entry(library, size) / sizeof *first)) {
      const std::size_t symbol = ELF64_R_SYM(relocation.r_info);
      if (symbol == 0 || std::strcmp(names + symbols[symbol].st_name, name) != 0) continue;
      return reinterpret_cast<void**>(library.l_addr + relocation.r_offset);
    }
  }
  return nullptr;
}

// Whether the loader has made the page read-only after relocating it.
bool is_sealed_page(std::uintptr_t page) {
  const auto covers = [](dl_phdr_info* library, std::size_t, void* argument) {
    const std::uintptr_t wanted = *static_cast<std::uintptr_t*>(argument);
    const std::uintptr_t mask = ~static_cast<std::uintptr_t>(getpagesize() - 1);
    for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const std::uintptr_t start = library->dlpi_addr + segment.p_vaddr, end = start + segment.p_memsz;
      if (segment.p_type == PT_GNU_RELRO && wanted >= (start & mask) && wanted < (end & mask)) return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(covers, &page) != 0;
}

bool lies_in(const link_map& library, void* address) {
  Dl_info info{};
  void* owner = nullptr;
  return dladdr1(address, &info, &owner, RTLD_DL_LINKMAP) != 0 && owner == &library;
}

}  // namespace

bool redirect_import(void* library, const char* name, void* replacement, std::atomic<void*>& original) noexcept {
  link_map* map = nullptr;
  void** slot = library != nullptr && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? import_slot(*map, name) : nullptr;
  if (slot == nullptr) return false;
  if (*slot == replacement) return true;
  // An import that has not been called yet leads to the loader, which would write over the replacement.
  void* target = lies_in(*map, *slot) ? system_dlsym()(RTLD_DEFAULT, name) : *slot;
  if (target == nullptr) return false;
  original = target;

  const std::size_t size = getpagesize();
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(slot) & ~(size - 1);
  const bool sealed = is_sealed_page(page);
  if (sealed && mprotect(reinterpret_cast<void*>(page), size, PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(slot, replacement, __ATOMIC_SEQ_CST);
  if (sealed) mprotect(reinterpret_cast<void*>(page), size, PROT_READ);
  return true;
}

}  // namespace cugate::driver
