# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  shop:
    image: mcr.microsoft.com/dotnet/sdk:9.0
    workdir: shop
    # These folders stay warm from run to run.
    caches:
      nuget: {path: /root/.nuget/packages, sharing: locked}
    steps:
      - dotnet build 'My Shop.sln'
      - dotnet test 'My Shop.sln' --no-build --logger trx
    reports: {files: shop/**/TestResults/*.trx}

  tool:
    image: mcr.microsoft.com/dotnet/sdk:8.0
    workdir: tool
    caches:
      nuget: {path: /root/.nuget/packages, sharing: locked}
    steps:
      - dotnet build Tool.csproj
# skipped: the name of the file "odd/it's.csproj" has special characters
