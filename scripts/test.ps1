# Builds and runs the tests. Arguments go to ctest.
. "$PSScriptRoot/windows/setup.ps1"
$flags = $args

Invoke-WithOwnEnvironment {
  Build-Target all '-DSTOKER_BUILD_TESTS=ON'
  ctest --test-dir $StokerBuild --output-on-failure --no-tests=error --parallel $StokerJobs @flags
}
exit $LASTEXITCODE
