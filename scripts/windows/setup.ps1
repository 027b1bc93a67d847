# Dot-sourced by the PowerShell scripts: finds or makes a toolchain on Windows, and builds with it.
# It takes the same environment variables as ..\setup.sh, and runs in Windows PowerShell 5.1 and later.
Set-StrictMode -Version Latest
$ErrorActionPreference = 'Stop'

function Get-Setting([string]$Name, [string]$Default) {
  $value = [Environment]::GetEnvironmentVariable($Name)
  if ($value) { $value } else { $Default }
}

$StokerRoot = (Resolve-Path "$PSScriptRoot/../..").Path
$StokerBuild = Join-Path $StokerRoot 'build'
$StokerCache = Get-Setting STOKER_CACHE (Join-Path $env:LOCALAPPDATA 'stoker')
$StokerCuda = Get-Setting STOKER_CUDA 'auto'
$StokerJobs = Get-Setting CMAKE_BUILD_PARALLEL_LEVEL ([Environment]::ProcessorCount)
$PyPiTorch = '2.16.0'

function Stop-Script([string]$Message) {
  [Console]::Error.WriteLine("error: $Message")
  exit 2
}

function Find-Program([string[]]$Names) {
  foreach ($name in $Names | Where-Object { $_ }) {
    $found = @(Get-Command $name -CommandType Application -ErrorAction SilentlyContinue)
    if ($found) { return $found[0].Source }
  }
}

# PowerShell goes on after a program fails.
function Invoke-Checked([string]$Failure, [string]$Program, [string[]]$Arguments) {
  & $Program @Arguments | Out-Host
  if ($LASTEXITCODE -ne 0) { Stop-Script $Failure }
}

# Restores the caller's environment afterwards, since a script shares it with the shell that started it.
function Invoke-WithOwnEnvironment([scriptblock]$Action) {
  $before = [Environment]::GetEnvironmentVariables()
  try {
    & $Action
  } finally {
    Get-ChildItem Env: | Where-Object { -not $before.Contains($_.Name) } | Remove-Item
    $before.GetEnumerator() | ForEach-Object { [Environment]::SetEnvironmentVariable($_.Key, $_.Value) }
  }
}

# clang-cl too needs Microsoft's headers and libraries.
function Enter-VisualStudio {
  if ($env:VSCMD_ARG_TGT_ARCH -eq 'x64') { return }
  $vswhere = Find-Program vswhere, "${env:ProgramFiles(x86)}/Microsoft Visual Studio/Installer/vswhere.exe"
  $folder = if ($vswhere) {
    & $vswhere -latest -products '*' -requires Microsoft.VisualStudio.Component.VC.Tools.x86.x64 -property installationPath
  }
  if (-not $folder) {
    Stop-Script "found no Visual Studio. Install its Build Tools, 2022 or later, with 'Desktop development with C++'."
  }
  Set-StrictMode -Off  # Microsoft's script would inherit the mode, and is not written for it.
  & "$folder/Common7/Tools/Launch-VsDevShell.ps1" -Arch amd64 -HostArch amd64 -SkipAutomaticLocation | Out-Null
}

function Write-UnusedGpu([string]$Reason) {
  Write-Warning "the NVIDIA GPU cannot be used, so training will run on the CPU: $Reason"
}

# Returns the newest major version of CUDA that the GPU runs, or nothing.
function Get-GpuCuda {
  if ($StokerCuda -ne 'auto' -or -not (Find-Program nvidia-smi)) { return }
  if ("$(nvidia-smi)" -notmatch 'CUDA[A-Z ]*Version *: *(\d+)' -or [int]$Matches[1] -lt 12) {
    return Write-UnusedGpu 'nvidia-smi reports no driver for CUDA 12 or later. Update the driver.'
  }
  $driver = [int]$Matches[1]
  # CUDA 13 needs compute capability 7.5.
  if ($driver -eq 12 -or "$(nvidia-smi --query-gpu=compute_cap '--format=csv,noheader')" -match '^([1-6]\.|7\.[0-4])') {
    return '12'
  }
  '13'
}

# Returns the folder of the environment in environment.yml, with that build of LibTorch, or nothing if it cannot be made.
function New-CondaEnvironment([string]$Client, [string]$TorchBuild) {
  $packages = (Get-Content -Raw "$StokerRoot/environment.yml") -replace '=cpu_mkl', "=$TorchBuild"
  # conda-forge has no libexif for Windows, without which the other image libraries are of no use.
  $packages = $packages -replace '(?m)^  - lib(exif|jpeg-turbo|png|webp-base)=.*\n', ''
  $digest = (Get-FileHash -InputStream ([IO.MemoryStream]::new([Text.Encoding]::UTF8.GetBytes($packages)))).Hash
  $prefix = Join-Path $StokerCache "build-$($digest.Substring(0, 8))"
  if (-not (Test-Path "$prefix/.complete")) {
    Write-Host "Setting up $prefix. This happens once."
    if (Test-Path $prefix) { Remove-Item -Recurse -Force $prefix }
    New-Item -Force "$prefix.yml" -Value $packages | Out-Null
    $env:CONDA_ALWAYS_YES = $env:MAMBA_ALWAYS_YES = 'true'
    & $Client env create --quiet --prefix $prefix --file "$prefix.yml" | Out-Host
    if ($LASTEXITCODE -ne 0) { return }
    New-Item "$prefix/.complete" | Out-Null
  }
  $prefix
}

function Select-CondaTorch([string]$Client, [string]$GpuCuda) {
  $cuda = if ($StokerCuda -match '^1') { $StokerCuda } else { $GpuCuda }
  $prefix = $null
  if ($cuda) {
    $env:CONDA_OVERRIDE_CUDA = $cuda
    $prefix = New-CondaEnvironment $Client "cuda$cuda*_mkl"
    if (-not $prefix -and $StokerCuda -ne 'auto') { Stop-Script "the environment for CUDA $cuda could not be made" }
    if (-not $prefix) { Write-UnusedGpu "the environment for CUDA $cuda could not be made; see above." }
  }
  $device = if ($prefix) { "CUDA $cuda" } else { 'the CPU' }
  if (-not $prefix) { $prefix = New-CondaEnvironment $Client 'cpu_mkl' }
  if (-not $prefix) { Stop-Script "$Client could not make the environment in environment.yml" }
  Write-Host "Stoker: using conda-forge's LibTorch for $device"
  $env:PATH = "$prefix/Library/bin$([IO.Path]::PathSeparator)$env:PATH"
  "$prefix/Library"
}

# It is used as LibTorch, and never imported.
function Select-PyPiTorch {
  $folder = Join-Path $StokerCache "torch-$PyPiTorch"
  if (-not (Test-Path "$folder/.complete")) {
    $python = Find-Program $env:PYTHON, py, python
    if (-not $python) { Stop-Script 'found no conda client and no Python. Install micromamba, or set LIBTORCH.' }
    Invoke-Checked "$python could not download torch. Install micromamba, or set LIBTORCH." $python @(
      '-m', 'pip', 'install', '--quiet', '--upgrade', '--no-compile', '--no-deps', '--target', $folder, "torch==$PyPiTorch")
    New-Item "$folder/.complete" | Out-Null
  }
  Write-Host "Stoker: using PyPI's torch $PyPiTorch"
  "$folder/torch"
}

# Puts the toolchain on PATH, and returns the CMake arguments that select it.
function Select-Toolchain {
  if ($StokerCuda -notmatch '^(auto|off|12|13)$') { Stop-Script "STOKER_CUDA is '$StokerCuda', but must be auto, off, 12 or 13" }
  if ((Get-Setting STOKER_PRESET release) -ne 'release') { Stop-Script 'on Windows, STOKER_PRESET can only be release' }
  Enter-VisualStudio
  $gpuCuda = Get-GpuCuda
  $client = Find-Program micromamba, mamba, conda, $env:MAMBA_EXE, $env:CONDA_EXE
  if ($client -and -not $env:LIBTORCH) {
    $torch = Select-CondaTorch $client $gpuCuda
  } else {
    $torch = if ($env:LIBTORCH) { $env:LIBTORCH } else { Select-PyPiTorch }
    if (-not (Test-Path "$torch/share/cmake/Torch/TorchConfig.cmake")) {
      Stop-Script "LIBTORCH=$torch has no share\cmake\Torch\TorchConfig.cmake. Point it at the folder that does."
    }
    if ($StokerCuda -match '^1') { Write-Host "Stoker: STOKER_CUDA chooses only among conda-forge's builds, so it has no effect" }
    if ($gpuCuda -and -not (Test-Path "$torch/lib/torch_cuda.dll")) {
      Write-UnusedGpu "$torch is built without CUDA. Install micromamba, or set LIBTORCH to a CUDA build."
    }
    '-DSTOKER_FETCH_DEPENDENCIES=ON'
  }
  # Only clang-cl builds the CPU kernels.
  $compiler = Find-Program $env:CXX, clang-cl, cl
  '-GNinja', "-DCMAKE_CXX_COMPILER=$compiler", "-DCMAKE_PREFIX_PATH=$((Resolve-Path $torch).Path)" -replace '\\', '/'
}

function Build-Target([string]$Target, [string[]]$CMakeArguments = @()) {
  $toolchain = @(Select-Toolchain)
  $stamp = "$StokerBuild/toolchain.txt"
  # CMake remembers where it found packages, so another toolchain needs a fresh cache.
  if (-not (Test-Path $stamp) -or (Get-Content $stamp) -ne "$toolchain") { $CMakeArguments += '--fresh' }
  Invoke-Checked 'CMake could not configure the build' cmake (@('-S', $StokerRoot, '--preset', 'release') + $toolchain + $CMakeArguments)
  Set-Content $stamp "$toolchain"
  if ($Target -eq 'stoker-lm' -and -not (Select-String -Quiet 'stoker-lm' "$StokerBuild/build.ninja")) {
    Stop-Script 'stoker-lm needs the libraries of stoker::models and stoker::hub. Install micromamba, and unset LIBTORCH.'
  }
  Invoke-Checked 'the build failed' cmake @('--build', $StokerBuild, '--target', $Target, '--parallel', $StokerJobs)
}
