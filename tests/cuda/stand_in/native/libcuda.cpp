// A libcuda.so.1 that does nothing but print its calls. NVIDIA's real bindings
// load it, which shows what they make of the arguments that the provider gives
// them.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

namespace {

using Word = unsigned long long;
constexpr int MOST_FUNCTIONS = 2048, OUT_OF_MEMORY = 2, INVALID_VALUE = 1;
std::string names[MOST_FUNCTIONS];
int count;

template <class T> void give(Word address, T value) {
  *reinterpret_cast<T *>(address) = value;
}

bool is_in(const std::string &name, const std::string &list) {
  return (" " + list + " ").find(" " + name + " ") != std::string::npos;
}

int answer(const std::string &name, Word a, Word b) {
  if (is_in(name, "cuMemAlloc") && b >> 50)
    return OUT_OF_MEMORY;
  if (is_in(name, "cuMemFree") && !a)
    return INVALID_VALUE;
  if (is_in(name, "cuDriverGetVersion"))
    give<int>(a, atoi(getenv("DRIVER_VERSION")));
  if (is_in(name, "cuDeviceGetCount"))
    give<int>(a, 1);
  if (is_in(name, "cuDeviceGet"))
    give<int>(a, 0);
  if (is_in(name, "cuDeviceGetAttribute"))
    give<int>(a, int(b) == 75 ? 8 : 6);
  if (is_in(name, "cuDeviceGetName"))
    strcpy(reinterpret_cast<char *>(a), "Paper");
  if (is_in(name, "cuDeviceGetPCIBusId"))
    strcpy(reinterpret_cast<char *>(a), "0000:3B:00.0");
  if (is_in(name, "cuEventElapsedTime"))
    give<float>(a, 1.5f);
  if (is_in(name, "cuStreamEndCapture"))
    give<Word>(b, 0x7f0000000002);
  if (is_in(
          name,
          "cuDeviceTotalMem cuDevicePrimaryCtxRetain cuMemAlloc cuMemHostAlloc "
          "cuStreamCreate cuEventCreate cuModuleLoadData cuModuleGetFunction "
          "cuGraphInstantiateWithFlags"))
    give<Word>(a, 0x7f0000000001);
  return 0;
}

int record(int number, std::array<Word, 11> words) {
  printf("%s", names[number].c_str());
  for (Word word : words)
    printf(" %llu", word);
  printf("\n");
  fflush(stdout);
  return answer(names[number], words[0], words[1]);
}

template <int Number>
int function(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h,
             Word i, Word j, Word k) {
  return record(Number, {a, b, c, d, e, f, g, h, i, j, k});
}

template <int... Numbers>
void *function_at(int number, std::integer_sequence<int, Numbers...>) {
  static void *const all[] = {reinterpret_cast<void *>(function<Numbers>)...};
  return all[number];
}

} // namespace

extern "C" int cuGetProcAddress_v2(const char *name, void **result, int, Word,
                                   void *) {
  names[count] = name;
  *result =
      function_at(count++, std::make_integer_sequence<int, MOST_FUNCTIONS>{});
  return 0;
}
