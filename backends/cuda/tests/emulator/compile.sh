# compile.sh FOLDER NAME: builds FOLDER/NAME.so from the source that NVRTC was given for that kernel.
# Unoptimised code keeps each load and store as wide as it was written.
set -eu
folder=$1 name=$2
for source in "$OPFORGE_CACHE"/cuda/*/"$name.cu" "$EMULATOR_CACHE"/cuda/*/"$name.cu"; do
  [ -f "$source" ] && break
done
g++ -std=c++20 -w -O0 -ffp-contract=off -pipe -shared -fPIC -fvisibility=hidden -nostdlib \
  -fno-exceptions -fno-asynchronous-unwind-tables -fno-stack-protector \
  -fsanitize=thread --param=tsan-instrument-func-entry-exit=0 \
  -DEMULATED_KERNEL="$name" -DEMULATED_SOURCE="\"$source\"" -x c++ "$(dirname "$0")/device.h" \
  -x none "$folder/libcuda.so.1" -o "$folder/$name.$$"
mv "$folder/$name.$$" "$folder/$name.so"
