# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  pinned:
    image: mcr.microsoft.com/dotnet/sdk:9.0.304
    workdir: pinned
    env: {DOTNET_ROLL_FORWARD: Major}
    # These folders stay warm from run to run.
    caches:
      nuget: {path: /root/.nuget/packages, sharing: locked}
    steps:
      # Keep these in one step: after a cached build, an empty cache makes dotnet skip all tests and pass.
      - name: build and test
        run: |-
          dotnet build Pinned.fsproj
          dotnet test --no-build Pinned.fsproj --logger junit
        # A step that uses the network runs every time, unless it says how long it may be reused.
        reuse: 24h
    reports: {junit: pinned/**/TestResults/*.xml}

  services-api:
    image: mcr.microsoft.com/dotnet/sdk:10.0
    workdir: services/api
    env: {DOTNET_ROLL_FORWARD: Major}
    caches:
      nuget: {path: /root/.nuget/packages, sharing: locked}
    steps:
      - name: build and test
        run: |-
          dotnet build Api.csproj
          dotnet test --no-build --project Api.csproj
        reuse: 24h

  services-web:
    image: mcr.microsoft.com/dotnet/sdk:8.0
    workdir: services/web
    env: {DOTNET_ROLL_FORWARD: Major}
    caches:
      nuget: {path: /root/.nuget/packages, sharing: locked}
    steps:
      - name: build and test
        run: |-
          dotnet build Web.slnx
          dotnet test --no-build --solution Web.slnx
        reuse: 24h

  shop:
    image: mcr.microsoft.com/dotnet/sdk:9.0
    workdir: shop
    env: {DOTNET_ROLL_FORWARD: Major}
    caches:
      nuget: {path: /root/.nuget/packages, sharing: locked}
    steps:
      - name: build and test
        run: |-
          dotnet build 'My Shop.sln'
          dotnet test --no-build 'My Shop.sln' --logger trx
        reuse: 24h
    reports: {files: shop/**/TestResults/*.trx}

  tool:
    image: mcr.microsoft.com/dotnet/sdk:8.0
    workdir: tool
    env: {DOTNET_ROLL_FORWARD: Major}
    caches:
      nuget: {path: /root/.nuget/packages, sharing: locked}
    steps:
      - name: build and test
        run: |-
          dotnet build Tool.csproj
          dotnet test --no-build Tool.csproj
        reuse: 24h
# skipped: the name of the file "odd/it's.csproj" has special characters
