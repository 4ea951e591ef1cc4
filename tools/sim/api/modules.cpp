// Modules, libraries and their kernels. Any image loads, and has a kernel of every name.
#include <unistd.h>
#include <cstring>
#include "tools/sim/core/work.hpp"

namespace cugate::sim {
namespace {

// A CUmodule, or without a context a CUlibrary.
struct Module : Object {
  std::unordered_map<std::string, std::shared_ptr<Function>> functions;
};

Behaviour behaviour_of(std::string_view name) {
  constexpr std::pair<std::string_view, Behaviour> words[] = {
      {"spin", Behaviour::spin},      {"await", Behaviour::await}, {"occupy", Behaviour::occupy},
      {"signal", Behaviour::signal},  {"add", Behaviour::add},     {"probe", Behaviour::probe},
      {"nonzero", Behaviour::nonzero}};
  for (const auto& [word, behaviour] : words) {
    if (name.find(word) != std::string_view::npos) return behaviour;
  }
  return Behaviour::nothing;
}

std::shared_ptr<Function> create_function(const std::string& name, const void* module, Context* context) {
  auto function = std::make_shared<Function>();
  function->context = context;
  function->name = name;
  function->behaviour = behaviour_of(name);
  function->module = module;
  publish<CUfunction>(function);
  return function;
}

// Functions and modules belong to a context. Kernels and libraries do not, and neither passes for the other.
template <class T>
T& find_in_context(const void* handle, bool in_context) {
  T& object = *find<T>(handle);
  check((object.context != nullptr) == in_context, CUDA_ERROR_INVALID_HANDLE);
  return object;
}

template <class Handle>
void load(Handle* handle, const void* image, Context* context) {
  check(handle && image);
  const auto module = std::make_shared<Module>();
  module->context = context;
  *handle = publish<Handle>(module);
}

const char* readable(const char* path) {
  check(path != nullptr);
  check(access(path, R_OK) == 0, CUDA_ERROR_FILE_NOT_FOUND);
  return path;
}

template <class Handle>
void get_function(Handle* handle, Module& module, const char* name) {
  check(handle && name);
  auto& function = module.functions[name];
  if (!function) function = create_function(name, &module, module.context);
  *handle = reinterpret_cast<Handle>(function.get());
}

void unload(Module& module) {
  for (const auto& [name, function] : module.functions) {
    for (const auto& [context, instance] : function->instances) driver().objects.erase(instance.get());
    driver().objects.erase(function.get());
  }
  withdraw<Module>(&module);
}

void set_legacy_argument(CUfunction handle, int offset, const void* value, size_t size) {
  Arguments& arguments = find_in_context<Function>(handle, true).legacy_arguments;
  check(offset >= 0 && value);
  if (static_cast<size_t>(offset) >= sizeof arguments) return;
  std::memcpy(reinterpret_cast<char*>(&arguments) + offset, value, std::min(size, sizeof arguments - offset));
}

}  // namespace

std::shared_ptr<Function> instance_in(Function& kernel, Context& context) {
  auto& instance = kernel.instances[&context];
  if (!instance || instance->orphaned) instance = create_function(kernel.name, kernel.module, &context);
  return instance;
}

SIM_API(cuModuleLoadData, CUmodule* module, const void* image) { load(module, image, &current_context()); }
SIM_ALIAS(cuModuleLoadFatBinary, cuModuleLoadData);
SIM_API(cuModuleLoad, CUmodule* module, const char* path) { body_cuModuleLoadData(module, readable(path)); }

SIM_API(cuModuleLoadDataEx, CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
  body_cuModuleLoadData(module, image);
}

SIM_API(cuModuleUnload, CUmodule module) { unload(find_in_context<Module>(module, true)); }
SIM_API(cuModuleGetLoadingMode, CUmoduleLoadingMode* mode) { need(mode) = CU_MODULE_LAZY_LOADING; }

SIM_API(cuModuleGetFunction, CUfunction* function, CUmodule module, const char* name) {
  get_function(function, find_in_context<Module>(module, true), name);
}

SIM_API(cuLibraryLoadData, CUlibrary* library, const void* image, CUjit_option*, void**, unsigned, CUlibraryOption*,
        void**, unsigned) {
  load(library, image, nullptr);
}

SIM_API(cuLibraryLoadFromFile, CUlibrary* library, const char* path, CUjit_option*, void**, unsigned, CUlibraryOption*,
        void**, unsigned) {
  load(library, readable(path), nullptr);
}

SIM_API(cuLibraryUnload, CUlibrary library) { unload(find_in_context<Module>(library, false)); }

SIM_API(cuLibraryGetKernel, CUkernel* kernel, CUlibrary library, const char* name) {
  get_function(kernel, find_in_context<Module>(library, false), name);
}

SIM_API(cuKernelGetFunction, CUfunction* function, CUkernel kernel) {
  const auto instance = instance_in(find_in_context<Function>(kernel, false), current_context());
  need(function) = reinterpret_cast<CUfunction>(instance.get());
}

SIM_API(cuKernelGetName, const char** name, CUkernel kernel) {
  need(name) = find_in_context<Function>(kernel, false).name.c_str();
}

SIM_API(cuFuncGetName, const char** name, CUfunction function) {
  need(name) = find_in_context<Function>(function, true).name.c_str();
}

SIM_API(cuFuncGetModule, CUmodule* module, CUfunction function) {
  need(module) = static_cast<CUmodule>(const_cast<void*>(find_in_context<Function>(function, true).module));
}

SIM_API(cuFuncLoad, CUfunction function) { find_in_context<Function>(function, true).loaded = true; }

SIM_API(cuFuncIsLoaded, CUfunctionLoadingState* state, CUfunction function) {
  const bool loaded = find_in_context<Function>(function, true).loaded;
  need(state) = loaded ? CU_FUNCTION_LOADING_STATE_LOADED : CU_FUNCTION_LOADING_STATE_UNLOADED;
}

SIM_API(cuFuncGetAttribute, int* value, CUfunction_attribute attribute, CUfunction function) {
  find_in_context<Function>(function, true);
  need(value) = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
}

// No behaviour depends on these settings.
SIM_API(cuFuncSetAttribute, CUfunction function, CUfunction_attribute, int) { find<Function>(function); }
SIM_API(cuFuncSetBlockShape, CUfunction function, int, int, int) { find<Function>(function); }
SIM_API(cuParamSetSize, CUfunction function, unsigned) { find<Function>(function); }

SIM_API(cuParamSetv, CUfunction function, int offset, void* value, unsigned size) {
  set_legacy_argument(function, offset, value, size);
}

SIM_API(cuParamSeti, CUfunction function, int offset, unsigned value) {
  set_legacy_argument(function, offset, &value, sizeof value);
}

}  // namespace cugate::sim
