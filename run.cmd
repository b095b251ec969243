@echo off
rem Installs what is missing, then runs solopix with these arguments, or its tests with "test".
rem This script only finds an interpreter, of any version, for tools\launch.py.
setlocal
set "PATH=%PATH%;%~dp0.tools\bin"
rem Otherwise py would choose an activated .venv, which cannot be rebuilt while it runs.
set "VIRTUAL_ENV="
set "PROBE=import ensurepip, sys; sys.exit(sys.version_info < (3, 9))"
rem "call", because python may be a batch file, as with pyenv, which would otherwise never return.
set "PYTHON=py -3"
call %PYTHON% -c "%PROBE%" >nul 2>&1 && goto launch
set "PYTHON=python"
call %PYTHON% -c "%PROBE%" >nul 2>&1 && goto launch

set /p VERSION=<"%~dp0.python-version"
set "PYTHON=uv run --no-project --isolated --python %VERSION%"
where /q uv && goto launch
set "UV_UNMANAGED_INSTALL=%~dp0.tools\bin"
rem A module path inherited from PowerShell 7 breaks Windows PowerShell.
set "PSModulePath="
powershell -NoProfile -ExecutionPolicy Bypass -Command "irm https://astral.sh/uv/install.ps1 | iex" 1>&2
where /q uv && goto launch
echo Found no Python 3.9 or later, and could not download uv. Install either one, then run this again. 1>&2
if "%~1"=="" pause
exit /b 1

:launch
%PYTHON% "%~dp0tools\launch.py" %*
set "STATUS=%ERRORLEVEL%"
rem After a double click the console would close before the error could be read.
if not "%STATUS%"=="0" if "%~1"=="" pause
exit /b %STATUS%
