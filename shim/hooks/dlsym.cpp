// dlsym, interposed. An answer that is one of the driver's hooked functions is replaced. Every other lookup goes on by
// a tail jump, since glibc resolves RTLD_NEXT and RTLD_DEFAULT from the return address.
#include <dlfcn.h>

#include <atomic>
#include <cstring>

#include "shim/hooks/entry.hpp"
#include "shim/hooks/symbols.hpp"

namespace cugate::hooks {
namespace {

// glibc's, or that of another interposer behind this one.
driver::Dlsym next_dlsym() {
  static std::atomic<driver::Dlsym> known;
  if (known.load() == nullptr) known = reinterpret_cast<driver::Dlsym>(driver::system_dlsym()(RTLD_NEXT, "dlsym"));
  return known.load();
}

// Calls nothing. A sanitizer or an allocator looks up libc's functions while its stand-ins for them cannot work yet.
bool has_nvidia_prefix(const char* name) {
  return name != nullptr && ((name[0] == 'c' && name[1] == 'u') || (name[0] == 'n' && name[1] == 'v'));
}

// RTLD_DEFAULT also searches what the caller's own library was loaded with.
void* find_beside(const void* caller, const char* name) {
  Dl_info info{};
  void* library = dladdr(caller, &info) != 0 ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nullptr;
  void* address = driver::system_dlsym()(library, name);
  dlclose(library);
  return address;
}

}  // namespace

// Returned in rax and rdx.
struct Route {
  void* answer;  // if null, jump to `next`
  driver::Dlsym next;
};

extern "C" [[gnu::used]] Route cugate_route_dlsym(void* handle, const char* name, const void* caller) noexcept {
  const log::ErrnoKept errno_kept;
  const driver::Dlsym next = next_dlsym();
  if (!has_nvidia_prefix(name) || !is_hooked_name(name)) return {nullptr, next};
  // The runtime's first question. If cugate is to stay out, it may get no later chance to say why.
  if (std::strcmp(name, "cuGetProcAddress_v2") == 0 && process::is_disabled()) return {nullptr, next};
  void* address = next(handle, name);
  if (address == nullptr && handle == RTLD_DEFAULT) address = find_beside(caller, name);
  void* hook = substitute(address, library_of(name));
  return {hook != address ? hook : nullptr, next};
}

// GCC's AddressSanitizer ends a program in which any library comes before its own, lest that replace malloc. This one
// does not. A program's own definition, and ASAN_OPTIONS, still come first.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // namespace cugate::hooks

asm(R"(
  .pushsection .text
  .globl cugate_dlsym, cugate_old_dlsym
  .type cugate_dlsym, @function
  .type cugate_old_dlsym, @function
  .symver cugate_dlsym, dlsym@@GLIBC_2.34
  .symver cugate_old_dlsym, dlsym@GLIBC_2.2.5
cugate_dlsym:
cugate_old_dlsym:
  .cfi_startproc
  endbr64
  mov (%rsp), %rdx
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call cugate_route_dlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  test %rax, %rax
  jz 1f
  ret
1:
  jmp *%rdx
  .cfi_endproc
  .size cugate_dlsym, . - cugate_dlsym
  .size cugate_old_dlsym, . - cugate_old_dlsym
  .popsection
)");
